"""The report: one list of blocks, written as HTML, Markdown and LaTeX. Nothing here imports torch."""
