"""The stretch of a text that shows why it matched, with its words marked."""
