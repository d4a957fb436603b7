# The transform in main.go gets each record's bytes unchanged.
format: raw
