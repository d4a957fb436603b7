# Each player's item is the whole record of their best game.
version: score
