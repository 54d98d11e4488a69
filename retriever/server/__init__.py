"""An index over HTTP, with a page, and over MCP. Nothing here is public but those protocols."""
