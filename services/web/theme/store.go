package theme

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/printherd/printherd/bus"
	"github.com/printherd/printherd/bus/access"
	"github.com/printherd/printherd/bus/api/webapi"
	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/bus/operation"
	"github.com/printherd/printherd/bus/store"
)

const maxThemeCount = 100

// Store holds the farm's custom themes.
type Store struct{ savedThemes *store.Store[Theme] }

// Open returns the theme store on conn, the web service's connection.
func Open(ctx context.Context, conn *bus.Conn) (*Store, error) {
	savedThemes, err := store.Bucket[Theme](webapi.ThemesBucket).Open(ctx, conn, 0)
	return &Store{savedThemes}, err
}

// ListNames returns the theme names, built-in themes first.
func (s *Store) ListNames(ctx context.Context) ([]string, error) {
	themesByName, err := s.savedThemes.LoadAll(ctx)
	return append([]string{Light, Dark}, slices.Sorted(maps.Keys(themesByName))...), err
}

// Get returns the built-in or saved theme called name, or an error if there is none.
func (s *Store) Get(ctx context.Context, name string) (Theme, error) {
	if name == Light || name == Dark {
		return NewBuiltin(name), nil
	}
	t, found, err := s.savedThemes.Get(ctx, name)
	if err == nil && !found {
		names, _ := s.ListNames(ctx)
		err = errcode.Errorf(
			errcode.NotFound,
			"name: theme %q does not exist; expected one of %s",
			name,
			strings.Join(names, ", "),
		)
	}
	return t, err
}

type getInput struct {
	Name string `json:"name,omitempty" maxlen:"32" default:"light" doc:"light, dark or a saved theme."`
}

type createInput struct {
	Name       string            `json:"name,omitempty" pattern:"^[a-z0-9-]{1,32}$" default:"farm"`
	Base       string            `json:"base,omitempty" enum:"light,dark" default:"light"`
	Colors     map[string]string `json:"colors,omitempty" items:"0,7" doc:"#RRGGBB for keys that theme_get shows."`
	Font       string            `json:"font,omitempty" pattern:"^[A-Za-z0-9 -]{1,40}$"`
	RadiusPx   *int              `json:"radius_px,omitempty" min:"0" max:"24"`
	ShouldSave bool              `json:"save,omitempty"`
}

type themeDescription struct {
	Theme      Theme           `json:"theme"`
	CSS        string          `json:"css"`
	Checks     []ContrastCheck `json:"checks"`
	IsReadable bool            `json:"readable"`
}

func describeTheme(t Theme) themeDescription {
	checks := t.CheckContrast()
	return themeDescription{
		t,
		t.RenderCSS(":root"),
		checks,
		!slices.ContainsFunc(checks, func(c ContrastCheck) bool { return !c.IsSufficient }),
	}
}

// DeclareOperations returns theme_get and theme_create.
func (s *Store) DeclareOperations() []operation.Operation {
	return []operation.Operation{
		operation.NewRead(operation.Spec{Name: "theme_get", Description: "Show a theme of the wall, with its CSS."},
			func(ctx context.Context, _ access.Caller, in getInput) (themeDescription, error) {
				t, err := s.Get(ctx, cmp.Or(in.Name, Light))
				return describeTheme(t), err
			}),
		operation.NewGated(
			operation.Spec{
				Name:       "theme_create",
				Class:      access.ClassSlice,
				Idempotent: true,
				Description: "Build a theme and check its contrast. With save, a readable theme is listed in the " +
					"wall's settings.",
			},
			s.planCreate,
			func(ctx context.Context, _ operation.Grant, in createInput, t Theme) (themeDescription, error) {
				if !in.ShouldSave {
					return describeTheme(t), nil
				}
				return describeTheme(t), s.savedThemes.Put(ctx, t.Name, t)
			},
		),
	}
}

func (s *Store) planCreate(ctx context.Context, _ access.Caller, in createInput) (operation.Plan, Theme, error) {
	t := NewBuiltin(in.Base)
	t.Name, t.Font = cmp.Or(in.Name, "farm"), in.Font
	if in.RadiusPx != nil {
		t.RadiusPx = *in.RadiusPx
	}
	if err := t.setColors(in.Colors); err != nil || !in.ShouldSave {
		return operation.Plan{Question: fmt.Sprintf("Try out the theme %s?", t.Name)}, t, err
	}
	var contrastFailures []string
	for _, check := range t.CheckContrast() {
		if !check.IsSufficient {
			contrastFailures = append(
				contrastFailures,
				fmt.Sprintf("%s is %g:1 and needs %g:1", check.Pair, check.Ratio, check.MinRatio),
			)
		}
	}
	names, err := s.ListNames(ctx)
	switch {
	case t.Name == Light || t.Name == Dark:
		err = errcode.Errorf(errcode.InvalidInput, "name: %s is a built-in theme; specify another name", t.Name)
	case len(contrastFailures) > 0:
		err = errcode.Errorf(
			errcode.InvalidInput,
			"colors: contrast is below the minimum, so the theme was not saved: %s",
			strings.Join(contrastFailures, "; "),
		)
	case len(names) >= maxThemeCount && !slices.Contains(names, t.Name):
		err = errcode.Errorf(
			errcode.TooLarge,
			"name: cannot save theme %q: the limit of %d themes is reached; overwrite an existing theme",
			t.Name, maxThemeCount,
		)
	}
	return operation.Plan{Question: fmt.Sprintf("Save the wall theme %s?", t.Name)}, t, err
}
