package detector

// CameraFrameIntervalS is the frame interval that Camera is tuned for.
const CameraFrameIntervalS = 10

// Camera smooths the scores that Obico's failure model assigns to a printer's frames, with the constants of Obico's
// server. A score is the sum of a frame's detection confidences. Baseline, the long-term mean score, is subtracted to
// cancel static false positives such as a cable that resembles spaghetti.
type Camera struct {
	Level              Level   `json:"level"`
	FrameCount         int     `json:"frames"`
	SmoothedScore      float64 `json:"now"`
	PrintMean          float64 `json:"this_print"`
	Baseline           float64 `json:"usual"`
	LifetimeFrameCount int     `json:"ever_frames"`
}

// Add records the score of the next frame and returns the updated Level.
func (c *Camera) Add(score float64) Level {
	const warmUpFrames, printFrames, baselineFrames = 30, 310, 7200
	c.FrameCount++
	c.LifetimeFrameCount++
	c.SmoothedScore += (score - c.SmoothedScore) * 2 / 13
	c.PrintMean += (score - c.PrintMean) / float64(min(printFrames, c.FrameCount+1))
	c.Baseline += (score - c.Baseline) / float64(min(baselineFrames, c.LifetimeFrameCount+1))
	switch {
	case c.FrameCount < warmUpFrames:
	case c.isFailing(1.75):
		c.Level = Stop
	case c.isFailing(1):
		c.Level = max(c.Level, Watch)
	case c.SmoothedScore-c.Baseline < 0.2:
		c.Level = OK
	}
	return c.Level
}

func (c *Camera) isFailing(thresholdFactor float64) bool {
	excess := (c.SmoothedScore - c.Baseline) / thresholdFactor
	return excess >= 0.38 && (excess > 0.78 || excess > 3.8*(c.PrintMean-c.Baseline))
}

// ResetForNewPrint clears the per-print state and keeps Baseline and LifetimeFrameCount.
func (c *Camera) ResetForNewPrint() {
	*c = Camera{Baseline: c.Baseline, LifetimeFrameCount: c.LifetimeFrameCount}
}
