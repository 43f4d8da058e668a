"""Turns results and findings into text, Markdown, HTML, JUnit and SARIF. Nothing here talks to GitHub."""
