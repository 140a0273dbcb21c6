//! Stored runs as a page of HTML, or as Markdown.

#![forbid(unsafe_code)]
