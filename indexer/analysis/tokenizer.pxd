# What a character can be, as bits.
cdef enum Kind:
    KNOWN = 1
    ALPHANUMERIC = 2
    ATTACHED = 4  # It goes on with a word, but starts none.
    JOINER = 8
    DIGIT = 16
    NUMERAL = 32
    SMALL = 64
    CAPITAL = 128
    MARK = 256
    FORMAT = 512
    BLANK = 1024
    SYLLABLE = 2048  # of a script without spaces

# The gaps between a compound's parts, from the tightest to the loosest.
cdef enum Gap:
    INSIDE  # a change of case, or a separator within a number: readTimeout, 7,45
    TOUCHING  # letters beside digits: 500mg
    JOINED  # Wi-Fi, Node.js
    SLASH
    EDGE  # before the first part, and after the last
