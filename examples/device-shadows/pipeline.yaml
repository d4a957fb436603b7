# Each value of a device's state comes from the newest report that had it. Without deep, a report would replace the whole state.
write: merge
deep: true
version: at
