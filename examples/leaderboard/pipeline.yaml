# One item for each player, with totals, the first game's time and the last ten scores.
dedupe: {by: game}
write: update
pick: [player]
add: {games: 1}
max: {best: "{score}"}
once: {firstSeen: "{at}"}
append: {lastScores: "{score}"}
keep: 10
