package patterns

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/sluice/sluice/examples/internal/exampletest"
)

// playedGames gives 600 games in the order of time. Some players have fewer than ten, and many have tied scores.
func playedGames() (games []Object, byPlayer map[string][]Object) {
	random := Random()
	byPlayer = map[string][]Object{}
	for number := range 600 {
		player := fmt.Sprint("p", random.IntN(1+random.IntN(40)))
		game := Object{"game": fmt.Sprint("g", number), "player": player, "score": random.IntN(30), "at": Minute(number)}
		games = append(games, game)
		byPlayer[player] = append(byPlayer[player], game)
	}
	return games, byPlayer
}

func scoresOf(games []Object) (scores []int) {
	for _, game := range games {
		scores = append(scores, game["score"].(int))
	}
	return scores
}

func TestTheLeaderboardHasEachGameOnce(t *testing.T) {
	t.Parallel()
	games, byPlayer := playedGames()
	var want Outcome
	for player, played := range byPlayer {
		scores := scoresOf(played)
		want.Items = append(want.Items, Object{
			"player": player, "games": len(played), "best": slices.Max(scores),
			"firstSeen": played[0]["at"], "lastScores": scores[max(0, len(scores)-10):],
		})
	}
	random := Random()
	var records []Object
	for i, game := range games {
		records = append(records, game)
		if random.IntN(10) == 0 {
			records = append(records, games[random.IntN(i+1)])
		}
	}
	Run(t, workerOf("leaderboard", "player"), records, want.Check)
}

func TestTheBestGameIsTheLastWithTheHighestScore(t *testing.T) {
	t.Parallel()
	games, byPlayer := playedGames()
	var want Outcome
	for _, played := range byPlayer {
		slices.Reverse(played)
		scores := scoresOf(played)
		want.Items = append(want.Items, played[slices.Index(scores, slices.Max(scores))])
	}
	Run(t, workerOf("best-games", "player"), games, want.Check)
}
