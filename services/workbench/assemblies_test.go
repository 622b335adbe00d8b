package workbench

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/printherd/printherd/internal/fileformat/threemf"
	"github.com/printherd/printherd/internal/geometry/mesh"
	"github.com/printherd/printherd/internal/sample"
)

func TestStackedItemsFormOneAssembly(t *testing.T) {
	var items []threemf.Item
	for _, position := range []mesh.Vec{{Z: 40}, {X: 20}, {}, {X: -5, Z: 20}, {X: 90, Z: 5}} {
		items = append(items, threemf.Item{Parts: []threemf.Part{{
			Mesh:      sample.NewModel("sample:cube-20"),
			Transform: mesh.NewTranslation(position),
		}}})
	}
	actual := groupAssemblies(items)
	expected := [][]int{{0, 2, 3}, {1}, {4}}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("mismatch (-expected +actual):\n%s", diff)
	}
}
