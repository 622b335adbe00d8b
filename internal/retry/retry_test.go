package retry

import (
	"math"
	"testing"
	"time"
)

func TestComputeDelayDoublesUpToMaximum(t *testing.T) {
	for attemptCount, expectedSeconds := range map[int]time.Duration{0: 2, 1: 2, 2: 4, 3: 8, 4: 15, math.MaxInt: 15} {
		if actual := ComputeDelay(2*time.Second, 15*time.Second, attemptCount); actual != expectedSeconds*time.Second {
			t.Errorf("attemptCount %d: expected %v, actual %v", attemptCount, expectedSeconds*time.Second, actual)
		}
	}
}
