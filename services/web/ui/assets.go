package ui

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"path"

	"github.com/printherd/printherd/services/web/theme"
)

// assetBundle holds the web UI's style sheet, scripts and icons by name.
type assetBundle struct {
	content map[string][]byte
	// version is a hash of all content, so that browsers may cache versioned URLs indefinitely.
	version string
}

func loadAssets() assetBundle {
	bundle := assetBundle{content: map[string][]byte{}}
	versionHash := sha256.New()
	addAsset := func(servedName string, content []byte) {
		bundle.content[servedName] = append(bundle.content[servedName], content...)
		versionHash.Write(content)
	}
	addAsset("wall.css", []byte(theme.RenderBuiltinCSS()))
	entries, _ := embeddedFiles.ReadDir("static") // reading an embedded directory cannot fail
	for _, entry := range entries {
		servedName := entry.Name()
		content, _ := embeddedFiles.ReadFile("static/" + servedName)
		if extension := path.Ext(servedName); extension == ".css" || extension == ".js" {
			servedName = "wall" + extension
		}
		addAsset(servedName, content)
	}
	addAsset("wall.js", buildGlossaryScript())
	bundle.version = fmt.Sprintf("%.6x", versionHash.Sum(nil))
	return bundle
}

func (w *wall) buildAssetURL(name string) string {
	return "/static/" + name + "?v=" + w.getAssets().version
}

func (w *wall) serveAsset(out http.ResponseWriter, r *http.Request) {
	bundle, name := w.getAssets(), r.PathValue("name")
	if bundle.content[name] == nil {
		http.NotFound(out, r)
		return
	}
	out.Header().Set("Content-Type", map[string]string{
		".css": "text/css; charset=utf-8",
		".js":  "text/javascript; charset=utf-8",
		".svg": "image/svg+xml",
	}[path.Ext(name)])
	out.Header().Set("Cache-Control", "max-age=3600")
	if r.FormValue("v") == bundle.version {
		out.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	_, _ = out.Write(bundle.content[name])
}

func (w *wall) serveThemeCSS(out http.ResponseWriter, r *http.Request) error {
	selectedTheme, err := w.Themes.Get(r.Context(), r.PathValue("name"))
	if err == nil {
		out.Header().Set("Content-Type", "text/css; charset=utf-8")
		_, _ = io.WriteString(out, "@media screen { "+selectedTheme.RenderCSS(":root[data-theme]")+"}")
	}
	return err
}
