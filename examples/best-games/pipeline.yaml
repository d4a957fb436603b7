# Each player's item is the whole record of their best game, because the put with the highest version wins.
version: score
