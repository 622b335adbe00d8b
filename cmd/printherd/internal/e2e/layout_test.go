package e2e

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/printherd/printherd/cmd/printherd/app"
	"github.com/printherd/printherd/internal/config"
)

const modulePrefix = "github.com/printherd/printherd/"

// goPackage is one package of the module, without its tests. Import paths inside the module omit modulePrefix.
type goPackage struct {
	path                  string
	imports, dependencies []string
	files                 []string
}

func listPackages(t *testing.T) (packages []goPackage) {
	t.Helper()
	const template = `{{.ImportPath}}|{{join .Imports " "}}|{{join .Deps " "}}|{{join .GoFiles " "}}|{{.Dir}}`
	output, err := exec.Command("go", "list", "-f", template, modulePrefix+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	splitPaths := func(pathList string) []string { return strings.Fields(strings.ReplaceAll(pathList, modulePrefix, "")) }
	for line := range strings.Lines(string(output)) {
		fields := strings.SplitN(strings.TrimSpace(line), "|", 5)
		pkg := goPackage{
			path:         strings.TrimPrefix(fields[0], modulePrefix),
			imports:      splitPaths(fields[1]),
			dependencies: splitPaths(fields[2]),
		}
		for name := range strings.FieldsSeq(fields[3]) {
			pkg.files = append(pkg.files, filepath.Join(fields[4], name))
		}
		packages = append(packages, pkg)
	}
	return packages
}

// getComponent returns the service, printer family or other top-level directory that contains path.
func getComponent(path string) string {
	parts := strings.Split(path, "/")
	if (parts[0] == "services" || parts[0] == "connectors") && len(parts) > 1 {
		return parts[0] + "/" + parts[1]
	}
	return parts[0]
}

// listDriverPackages returns connectors/KIND for each driver in app.NewDrivers, and fails the test if one is not in
// packages.
func listDriverPackages(t *testing.T, packages []goPackage) (paths []string) {
	t.Helper()
	for _, driver := range app.NewDrivers() {
		path := "connectors/" + driver.Kind
		if !slices.ContainsFunc(packages, func(p goPackage) bool { return p.path == path }) {
			t.Fatalf("expected the driver of kind %q in the package %s", driver.Kind, path)
		}
		paths = append(paths, path)
	}
	return paths
}

// TestImportRules checks that services depend on each other only through the bus, so that each can run in its own
// process.
func TestImportRules(t *testing.T) {
	packages := listPackages(t)
	driverPaths := listDriverPackages(t, packages)
	isInModule := map[string]bool{}
	for _, p := range packages {
		isInModule[p.path] = true
	}
	checkedCount := 0
	for _, p := range packages {
		sourceComponent := getComponent(p.path)
		if sourceComponent == "cmd" || p.path == "bus/bustest" || sourceComponent == "connectors/connectortest" {
			continue
		}
		for _, path := range p.dependencies {
			targetComponent := getComponent(path)
			if !isInModule[path] || targetComponent == sourceComponent {
				continue
			}
			checkedCount++
			switch {
			case strings.HasPrefix(targetComponent, "services/"),
				targetComponent == "connectors/supervisor",
				targetComponent == "mcpgateway" && sourceComponent != "deploy":
				t.Errorf("%s depends on the service %s", p.path, path)
			case slices.Contains(driverPaths, targetComponent):
				t.Errorf("%s depends on the printer family %s", p.path, path)
			case sourceComponent == "internal":
				t.Errorf("the library %s depends on %s", p.path, path)
			}
		}
	}
	if checkedCount < 50 {
		t.Errorf("only %d dependencies were checked", checkedCount)
	}
}

// TestDriversImportNoTransport checks that no driver imports the bus transport, directly or transitively.
func TestDriversImportNoTransport(t *testing.T) {
	packages := listPackages(t)
	importsByPath := map[string][]string{}
	for _, p := range packages {
		importsByPath[p.path] = p.imports
	}
	isVisited := map[string]bool{}
	var visitImports func(path string)
	visitImports = func(path string) {
		isVisited[path] = true
		for _, imported := range importsByPath[path] {
			if strings.HasPrefix(imported, "github.com/nats-io/") ||
				strings.HasPrefix(imported, "github.com/prometheus/") {
				t.Errorf("a driver depends on %s through %s", imported, path)
			}
			if !isVisited[imported] {
				visitImports(imported)
			}
		}
	}
	for _, path := range listDriverPackages(t, packages) {
		visitImports(path)
	}
}

func TestExtensionDoesNotLinkNATSServer(t *testing.T) {
	packages := listPackages(t)
	index := slices.IndexFunc(packages, func(p goPackage) bool { return p.path == "deploy/extension-example" })
	dependencies := packages[index].dependencies
	if !slices.Contains(dependencies, "github.com/nats-io/nats.go") {
		t.Fatalf("expected the NATS client among the dependencies %v", dependencies)
	}
	for _, path := range dependencies {
		if strings.HasPrefix(path, "github.com/nats-io/nats-server/") {
			t.Errorf("the example extension depends on %s", path)
		}
	}
}

// findKindComparisons returns the position of each use of a driver's Kind constant in file, and of each comparison,
// switch, call or index that combines a name ending in "kind" with a literal that names one of kinds.
func findKindComparisons(file *ast.File, kinds config.PrinterKinds) (positions []token.Pos) {
	isKindName := func(expression ast.Expr) bool {
		if selector, isSelector := expression.(*ast.SelectorExpr); isSelector {
			expression = selector.Sel
		}
		name, isName := expression.(*ast.Ident)
		return isName && strings.HasSuffix(strings.ToLower(name.Name), "kind")
	}
	containsKindLiteral := func(expression ast.Expr) bool {
		for node := range ast.Preorder(expression) {
			if literal, isLiteral := node.(*ast.BasicLit); isLiteral {
				text, _ := strconv.Unquote(literal.Value)
				if _, isKind := kinds.Find(text); isKind {
					return true
				}
			}
		}
		return false
	}
	for node := range ast.Preorder(file) {
		var operands []ast.Expr
		switch node := node.(type) {
		case *ast.SelectorExpr:
			if qualifier, isName := node.X.(*ast.Ident); isName && node.Sel.Name == "Kind" {
				if _, isDriver := kinds.Find(qualifier.Name); isDriver {
					positions = append(positions, node.Pos())
				}
			}
		case *ast.BinaryExpr:
			operands = []ast.Expr{node.X, node.Y}
		case *ast.IndexExpr:
			operands = []ast.Expr{node.X, node.Index}
		case *ast.CallExpr:
			operands = node.Args
		case *ast.SwitchStmt:
			for _, clause := range node.Body.List {
				operands = append(operands, clause.(*ast.CaseClause).List...)
			}
			if node.Tag != nil {
				operands = append(operands, node.Tag)
			}
		}
		if slices.ContainsFunc(operands, isKindName) && slices.ContainsFunc(operands, containsKindLiteral) {
			positions = append(positions, node.Pos())
		}
	}
	return positions
}

func TestOnlyConnectorsComparePrinterKinds(t *testing.T) {
	kinds := app.NewDrivers().ListKinds()
	fileSet := token.NewFileSet()
	for _, p := range listPackages(t) {
		// farmbench configures other products, each of which has its own identifiers for printer families.
		if strings.HasPrefix(p.path, "connectors") || p.path == "cmd/farmbench" {
			continue
		}
		for _, path := range p.files {
			file, err := parser.ParseFile(fileSet, path, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			for _, position := range findKindComparisons(file, kinds) {
				t.Errorf("%s compares a printer's kind; use its Capabilities", fileSet.Position(position))
			}
		}
	}
}

func TestFindKindComparisons(t *testing.T) {
	for statement, expectedCount := range map[string]int{
		`_ = status.Kind == "bambu"`:                     1,
		`_ = "moonraker" != kind`:                        1,
		`_ = status.Kind == bambu.Kind`:                  1,
		`switch status.Kind { case "other", "bambu": }`:  1,
		`_ = strings.EqualFold(status.Kind, "Klipper")`:  1,
		`_ = slices.Contains([]string{"bambu"}, p.Kind)`: 1,
		`_ = channel.Kind == "email"`:                    0,
		`_ = engine.Name == "bambu"`:                     0,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; func f() {"+statement+"}", 0)
		if err != nil {
			t.Fatal(err)
		}
		if actual := findKindComparisons(file, app.NewDrivers().ListKinds()); len(actual) != expectedCount {
			t.Errorf("%s has %d comparisons, expected %d", statement, len(actual), expectedCount)
		}
	}
}
