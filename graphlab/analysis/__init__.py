"""Questions about programs: statistics, differences and verification."""
