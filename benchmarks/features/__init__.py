"""Every feature through each of its interfaces, beside the plain way to do the same with stock libraries."""
