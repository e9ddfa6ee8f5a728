"""To and from the objects of torch. Only these modules import it."""
