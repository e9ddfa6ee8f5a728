"""One viewer, as an offline HTML file (`report.py`) and as a notebook widget (`widget.py`).

`book.py` makes the pages that it shows, and `static/` holds its scripts and its style sheet.
"""

from graphlab.draw.viewer.report import write_html

__all__ = ["write_html"]
