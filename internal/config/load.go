package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cmp"

	"go.yaml.in/yaml/v4"
)

var (
	unknownFieldPattern = regexp.MustCompile(`^field (.*) not found in type`)
	wrongTypePattern    = regexp.MustCompile(`(?s)^cannot construct .* into (\S+)$`)
)

// MaxFileBytes is the maximum size of printherd.yaml. A thousand printers take 200 KB.
const MaxFileBytes = 16 << 20

// maxReportedErrors limits the errors that JoinErrors lists, so that the message for an invalid file stays readable.
const maxReportedErrors = 20

// Load returns the validated configuration in the file at path, whose printers it decodes with kinds. If a section's
// type has a method `Validate() error`, Load calls it, and its errors must begin with the invalid key. A printer's file
// paths are relative to the directory of path, and Load reads its secrets.
func Load(path string, kinds PrinterKinds) (Config, error) {
	root, err := readDocument(path)
	if err != nil {
		return Config{}, err
	}
	return decodeConfig(path, root, kinds, true)
}

// Parse is like Load, for the configuration in data. Error messages begin with name, and relative paths are resolved
// against the directory of name.
func Parse(name string, data []byte, kinds PrinterKinds) (Config, error) {
	root, err := parseDocument(name, data)
	if err != nil {
		return Config{}, err
	}
	return decodeConfig(name, root, kinds, true)
}

// readDocument returns the document node of the file at path. For an empty file it contains an empty mapping.
func readDocument(path string) (*yaml.Node, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration file: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read the configuration file: %w", err)
	}
	return parseDocument(path, data)
}

func parseDocument(path string, data []byte) (*yaml.Node, error) {
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("%s exceeds the configuration size limit of %d MB", path, MaxFileBytes>>20)
	}
	loader, err := yaml.NewLoader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	result := newEmptyDocument()
	for hasDocument := false; ; {
		var document yaml.Node
		switch err := loader.Load(&document); {
		case errors.Is(err, io.EOF):
			return result, nil
		case err != nil:
			return nil, translateYAMLError(path, nil, err)
		case len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null":
		case hasDocument:
			return nil, fmt.Errorf(
				"%s line %d: unexpected second YAML document; remove the preceding --- separator",
				path,
				document.Content[0].Line,
			)
		default:
			result, hasDocument = &document, true
		}
	}
}

func newEmptyDocument() *yaml.Node {
	return &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
}

func decodeConfig(path string, document *yaml.Node, kinds PrinterKinds, shouldReadSecrets bool) (Config, error) {
	root := document.Content[0]
	var config Config
	var errs []error
	addError := func(node *yaml.Node, prefix string, err error) {
		key, _, _ := strings.Cut(err.Error(), ":")
		errs = append(errs, fmt.Errorf("%s line %d: %s%w", path, findNode(node, key).Line, prefix, err))
	}
	decoder := newPrinterDecoder(kinds)
	var entries []*yaml.Node
	if listNode := findChild(root, "printers"); listNode != nil && listNode.Kind == yaml.SequenceNode {
		entries = listNode.Content
	}
	for _, entry := range entries {
		if err := normalizeEntry(entry, decoder.settings); err != nil {
			addError(entry, "", err)
		}
	}
	if err := loadStrict(root, entries, decoder, &config); err != nil {
		return Config{}, translateYAMLError(path, root, err)
	}
	uniqueIndex := UniqueIndex{}
	for i := range config.Printers {
		p := &config.Printers[i]
		err := decoder.normalize(p)
		if err == nil {
			err = uniqueIndex.Add(*p)
		}
		if err == nil && shouldReadSecrets {
			err = resolveConnection(p.Connection, filepath.Dir(path))
		}
		if err != nil {
			addError(findNode(root, fmt.Sprintf("printers[%d]", i)), "printer "+strconv.Quote(p.ID)+": ", err)
		}
	}
	config.forEachSection(func(key string, section any) {
		if validator, ok := section.(interface{ Validate() error }); ok && shouldReadSecrets {
			if err := validator.Validate(); err != nil {
				addError(findNode(root, key), key+".", err)
			}
		}
	})
	if len(errs) > 0 {
		return Config{}, JoinErrors(errs)
	}
	return config, nil
}

// loadStrict decodes root into config, and then each printer's Connection with decoder. entries are the nodes of the
// printer list. It returns the YAML library's errors from both steps, ordered by position.
func loadStrict(root *yaml.Node, entries []*yaml.Node, decoder printerDecoder, config *Config) error {
	errs := []error{root.Load(config, yaml.WithKnownFields())}
	for i := range config.Printers {
		entry := &yaml.Node{}
		if len(entries) == len(config.Printers) { // the YAML library omits an entry that it cannot decode
			entry = entries[i]
		}
		errs = append(errs, decoder.decodeConnection(&config.Printers[i], entry))
	}
	var causes []*yaml.LoadError
	for _, err := range errs {
		if loadErrors, isList := errors.AsType[*yaml.LoadErrors](err); isList {
			causes = append(causes, loadErrors.Errors...)
		} else if err != nil {
			return err
		}
	}
	if len(causes) == 0 {
		return nil
	}
	slices.SortStableFunc(causes, func(a, b *yaml.LoadError) int {
		return cmp.Or(a.Mark.Line-b.Mark.Line, a.Mark.Column-b.Mark.Column)
	})
	return &yaml.LoadErrors{Errors: causes}
}

// JoinErrors joins the first maxReportedErrors elements of errs, one per line, and appends the count of the remaining
// errors.
func JoinErrors(errs []error) error {
	if omittedCount := len(errs) - maxReportedErrors; omittedCount > 0 {
		errs = append(errs[:maxReportedErrors:maxReportedErrors], fmt.Errorf("and %d more errors", omittedCount))
	}
	return errors.Join(errs...)
}

// normalizeEntry converts common input variants in a printer's entry to canonical YAML, according to the types in
// settings, and rejects values that YAML would drop without an error.
func normalizeEntry(entry *yaml.Node, settings []Setting) error {
	if entry.ShortTag() == "!!null" {
		return errors.New("printers: the list entry is empty; remove its hyphen")
	}
	if groups := findChild(
		entry,
		"groups",
	); groups != nil && groups.Kind == yaml.ScalarNode &&
		groups.ShortTag() != "!!null" {
		listNode := yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle, Line: groups.Line}
		for _, name := range SplitList(groups.Value) {
			listNode.Content = append(listNode.Content, newStringNode(name))
		}
		*groups = listNode
	}
	numericKeys := []string{"nozzle_mm"}
	for _, setting := range settings {
		if setting.Type == TypeInteger {
			numericKeys = append(numericKeys, setting.Key)
		}
	}
	for _, key := range numericKeys {
		if numberNode := findChild(entry, key); numberNode != nil && numberNode.ShortTag() == "!!str" {
			if value := strings.Replace(
				numberNode.Value,
				",",
				".",
				1,
			); key == "nozzle_mm" ||
				value == numberNode.Value {
				if _, err := strconv.ParseFloat(value, 64); err == nil {
					numberNode.Value = value
					numberNode.Style = 0
					numberNode.Tag = "!!float"
				}
			}
		}
	}
	if filaments := findChild(entry, "filaments"); filaments != nil {
		for _, filament := range filaments.Content {
			if color := findChild(
				filament,
				"color",
			); color != nil && color.ShortTag() == "!!null" &&
				color.Value == "" {
				return errors.New(
					`filaments: color is empty, because # begins a YAML comment; quote the value, such as "#A768DF"`,
				)
			}
		}
	}
	return nil
}

// SplitList returns the non-empty items of list, split at commas, semicolons, vertical bars and newlines.
func SplitList(list string) (items []string) {
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return strings.ContainsRune(",;|\n", r) }) {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

func newStringNode(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

// findChild returns the value of a mapping's key, or nil.
func findChild(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

// findNode returns the deepest existing node on path, such as channels[1].url.
func findNode(node *yaml.Node, path string) *yaml.Node {
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		next := findChild(node, segment)
		if i, err := strconv.Atoi(
			segment,
		); err == nil && node.Kind == yaml.SequenceNode && i >= 0 &&
			i < len(node.Content) {
			next = node.Content[i]
		}
		if next == nil {
			break
		}
		node = next
	}
	return node
}

// findKeyAt returns the innermost key under node that begins at or before position.
func findKeyAt(node *yaml.Node, position yaml.Mark) (key string) {
	for i, item := range node.Content {
		if item.Line > position.Line || (item.Line == position.Line && item.Column > position.Column) {
			break
		}
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			key = item.Value
		} else if innerKey := findKeyAt(item, position); innerKey != "" &&
			(item.Line != position.Line || item.Column != position.Column) {
			key = innerKey
		}
	}
	return key
}

// translateYAMLError returns err, the YAML library's error for the document root at path, with new messages. The
// library's messages name Go types and quote values that may be secrets.
func translateYAMLError(path string, root *yaml.Node, err error) error {
	var causes []*yaml.LoadError
	if multiErr, ok := errors.AsType[*yaml.LoadErrors](err); ok {
		causes = multiErr.Errors
	} else if singleErr, ok := errors.AsType[*yaml.LoadError](err); ok {
		causes = append(causes, singleErr)
	} else {
		return fmt.Errorf("%s: %w", path, err)
	}
	var errs []error
	for _, cause := range causes {
		message := cause.Message
		if match := unknownFieldPattern.FindStringSubmatch(message); match != nil {
			key, _, lacksSpace := strings.Cut(match[1], ":")
			message = fmt.Sprintf("%s: unknown key; check its spelling, letter case and indentation", key)
			if lacksSpace {
				message = key + ": expected a space after the colon"
			}
		} else if match := wrongTypePattern.FindStringSubmatch(message); match != nil && root != nil {
			message = strings.TrimPrefix(findKeyAt(root, cause.Mark)+": expected "+describeType(match[1]), ": ")
		} else if cause.Stage == yaml.ReaderStage {
			errs = append(errs, fmt.Errorf("%s: %s; save the file as UTF-8", path, message))
			continue
		} else if root == nil {
			message += "; use plain spaces, not tabs or no-break spaces, and quote text that contains a colon or " +
				"begins with a symbol"
		}
		errs = append(errs, fmt.Errorf("%s line %d: %s", path, cause.Mark.Line, message))
	}
	return JoinErrors(errs)
}

func describeType(goType string) string {
	switch {
	case strings.HasPrefix(goType, "[]") || goType == "config.Extensions":
		return "a list, with a hyphen before each entry"
	case goType == "time.Duration":
		return "a duration with its unit, such as 90s or 10m"
	case strings.HasPrefix(goType, "int"):
		return "an integer"
	case strings.HasPrefix(goType, "float"):
		return "a number"
	case goType == "config.Days":
		return "a number of days without a unit, such as 30"
	case goType == "bool":
		return "true or false"
	case goType == "string" || goType == "config.Secret":
		return "a scalar value"
	}
	return "a mapping of key: value pairs"
}
