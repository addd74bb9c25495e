"""The results as one HTML file that works offline."""

FILE_NAME = "report.html"
DEFAULT_MAX_MB = 10.0
