package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/cog/plugins"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

func TestCommittedDashboardsAreCurrentAndValid(t *testing.T) {
	plugins.RegisterDefaultPlugins()
	if files, _ := filepath.Glob("../*.json"); len(files) != len(listDashboards()) {
		t.Errorf("committed files are %v; expected %d", files, len(listDashboards()))
	}
	for _, spec := range listDashboards() {
		expected, err := spec.renderJSON()
		committedJSON, _ := os.ReadFile("../" + spec.name + ".json")
		if err != nil || !bytes.Equal(expected, committedJSON) {
			t.Fatalf("%s.json is out of date (%v); run: go run ./dashboards/generate dashboards", spec.name, err)
		}
		var decoded dashboard.Dashboard //nolint:staticcheck // the classic schema, as in render
		// On success, the SDK returns an empty error list instead of nil.
		if err := decoded.UnmarshalJSONStrict(committedJSON); err != nil && err.Error() != "" {
			t.Fatalf("%s: %v", spec.name, err)
		}
		// Because of that non-nil empty error list, UnmarshalJSONStrict drops the panels, so decode the dashboard
		// again.
		if err := errors.Join(json.Unmarshal(committedJSON, &decoded), decoded.Validate()); err != nil {
			t.Fatalf("%s: %v", spec.name, err)
		}
		if corruptedJSON := bytes.Replace(
			committedJSON,
			[]byte(`"gridPos"`),
			[]byte(`"gridPoz"`),
			1,
		); !strings.Contains(
			dashboard.NewDashboard().UnmarshalJSONStrict(corruptedJSON).Error(),
			"gridPoz",
		) {
			t.Errorf("%s: the strict decoder does not validate panels", spec.name)
		}
		for _, panelOrRow := range decoded.Panels {
			if position := panelOrRow.Panel.GridPos; position.X+position.W > 24 {
				t.Errorf("%s: %s exceeds the grid width of 24", spec.name, *panelOrRow.Panel.Title)
			}
		}
	}
}
