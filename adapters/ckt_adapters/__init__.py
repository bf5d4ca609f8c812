"""Everything that touches the outside: files, databases, HTTP and the command line."""
