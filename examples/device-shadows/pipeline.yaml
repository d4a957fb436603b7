# Each value of a device's state is the one from the newest report that had it.
write: merge
deep: true
version: at
