"""Files in; documents, queries and supervision out."""
