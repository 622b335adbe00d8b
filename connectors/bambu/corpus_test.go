package bambu

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/printherd/printherd/bus/printer"
	"github.com/printherd/printherd/internal/testenv"
)

type expectedSpool struct {
	UnitID int `json:"ams_id"`
	Slot   int
	Type   string
	Color  string
}

type expectedState struct {
	Model, Serial, Firmware, State string
	Stage, Layer, Percent          int
	TotalLayerCount                int     `json:"total_layers"`
	RemainingMinutes               int     `json:"remaining_minutes"`
	NozzleC                        float64 `json:"nozzle_temp"`
	NozzleTargetC                  float64 `json:"nozzle_target"`
	BedC                           float64 `json:"bed_temp"`
	BedTargetC                     float64 `json:"bed_target"`
	NozzleDiameterMM               float64 `json:"nozzle_diameter"`
	Filaments                      []expectedSpool
	External                       []expectedSpool `json:"external_spools"`
	Active                         *expectedSpool  `json:"active_slot"`
	HMS                            []string
	PrintError                     int64  `json:"print_error"`
	AreCommandsBlocked             bool   `json:"commands_blocked"`
	JobName                        string `json:"job_name"`
	Unscored                       []string
	AfterLine                      int `json:"after_line"`
	Checkpoints                    []expectedState
}

func readCapture(t testing.TB, name string) string {
	data, err := os.ReadFile(testenv.RequireCorpusPath(t, "bambu", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestCaptures(t *testing.T) {
	var manifest struct{ Files map[string]expectedState }
	if err := json.Unmarshal(
		[]byte(readCapture(t, "expected.json")),
		&manifest,
	); err != nil ||
		len(manifest.Files) == 0 {
		t.Fatal(len(manifest.Files), err)
	}
	for name, expected := range manifest.Files {
		t.Run(name, func(t *testing.T) {
			r := newReplayer(expected.Serial)
			if len(expected.Checkpoints) == 0 {
				r.feedMessage(readCapture(t, strings.TrimSuffix(name, ".json")+".version.json")).
					feedMessage(readCapture(t, name))
				assertEqual(t, "identity", []string{
					r.Model,
					findModelBySerial(expected.Serial).Name,
					r.Firmware,
				}, []string{expected.Model, expected.Model, expected.Firmware})
				assertEqual(t, "layer", r.LayerNumber, expected.Layer)
				assertMatchesCapture(t, r, expected)
				return
			}
			lines := strings.Split(readCapture(t, name), "\n")
			lineIndex := 0
			for _, checkpoint := range expected.Checkpoints {
				for ; lineIndex < checkpoint.AfterLine; lineIndex++ {
					r.feedMessage(lines[lineIndex])
				}
				assertMatchesCapture(t, r, checkpoint)
			}
		})
	}
	if r := newReplayer(
		"31B",
	).feedMessage(readCapture(t, "h2c-failed-cancelled.json")); r.Job.Outcome != printer.PrintCancelled {
		t.Errorf("expected a cancelled outcome from fail_reason alone, actual %+v", r.Job)
	}
}

func assertEqual(t *testing.T, label string, actual, expected any) {
	t.Helper()
	if !cmp.Equal(actual, expected) {
		t.Errorf("%s: actual %+v, expected %+v", label, actual, expected)
	}
}

func assertMatchesCapture(t *testing.T, r *replayer, expected expectedState) {
	t.Helper()
	assertEqual(t, "job", []any{
		r.gcodeState,
		r.stage,
		r.layerNumber,
		r.TotalLayerCount,
		r.progressPercent,
		r.remainingMinutes,
		r.printError,
		r.subtaskName,
	},
		[]any{
			expected.State,
			expected.Stage,
			expected.Layer,
			expected.TotalLayerCount,
			expected.Percent,
			expected.RemainingMinutes,
			expected.PrintError,
			expected.JobName,
		})
	assertEqual(
		t,
		"busy",
		r.State.IsBusy(),
		expected.State == "RUNNING" || expected.State == "PAUSE" || expected.State == "PREPARE",
	)
	assertEqual(t, "read-only", r.ConnectionState == printer.ConnectionReadOnly, expected.AreCommandsBlocked)
	assertEqual(t, "nozzle", r.NozzleMM, expected.NozzleDiameterMM)
	for _, pair := range [][2]float64{
		{r.NozzleC, expected.NozzleC},
		{r.NozzleTargetC, expected.NozzleTargetC},
		{r.BedC, expected.BedC},
		{r.BedTargetC, expected.BedTargetC},
	} {
		if math.Abs(pair[0]-pair[1]) > 1 {
			t.Errorf("a temperature is %v, expected %v", pair[0], pair[1])
		}
	}
	codes := []string{}
	for _, f := range r.Faults {
		codes = append(codes, f.Code)
		assertEqual(t, "hazard "+f.Code, f.Kind.IsHazard(), false)
	}
	assertEqual(t, "faults", codes, expected.HMS)
	nozzleCount := r.countNozzles(r.resolveModel())
	holders := []expectedSpool{}
	for extruder := nozzleCount - 1; extruder >= 0; extruder-- {
		if h := r.findHolder(extruder, nozzleCount); h.material != "" {
			holders = append(holders, expectedSpool{UnitID: mainHolderID - extruder, Type: h.material, Color: h.color})
		}
	}
	assertEqual(t, "holders", holders, expected.External)
	if len(expected.Unscored) > 0 {
		return
	}
	var actual, expectedSpools []string
	var active *expectedSpool
	for _, s := range r.listSpools(nozzleCount) {
		if !s.IsExternal {
			actual = append(actual, fmt.Sprint(s.slotAddress, s.Material, s.Color))
		}
		if s.IsActive {
			active = &expectedSpool{UnitID: s.UnitID, Slot: s.SlotID}
		}
	}
	for _, f := range expected.Filaments {
		expectedSpools = append(expectedSpools, fmt.Sprint(slotAddress{f.UnitID, f.Slot}, f.Type, "#"+f.Color[:6]))
	}
	assertEqual(t, "filaments", actual, expectedSpools)
	assertEqual(t, "active slot", active, expected.Active)
}

// BenchmarkFullReport measures the processing of one 7 KB report, from raw bytes to the observer's arguments.
func BenchmarkFullReport(b *testing.B) {
	message := []byte(readCapture(b, "p2s-running.json"))
	r := newReplayer("22E").feedMessage(string(message))
	b.SetBytes(int64(len(message)))
	b.ReportAllocs()
	var buffer messageBuffer
	for b.Loop() {
		r.applyMessage(message, &buffer)
		r.buildReport(time.Time{})
	}
}
