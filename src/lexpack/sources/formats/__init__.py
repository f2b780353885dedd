"""One reader for each layout. Each turns a file, a folder or an object into a `Table`."""
