package release

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite api.txt")

const listingHeader = `# The public Go API. Every line is a promise: a test compares the code with this file.
# After adding to the API, run "make api". To change or remove a line breaks users.
`

func TestPublicAPIMatchesItsListing(t *testing.T) {
	var listing strings.Builder
	listing.WriteString(listingHeader)
	for _, pkg := range publicPackages(t) {
		fmt.Fprintf(&listing, "\npackage %s\n", pkg.Path())
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				describe(&listing, object)
			}
		}
	}
	// The compiler names the results of a function that ranges over another.
	api := regexp.MustCompile(`\(#rv\d+ (\w+)\)`).ReplaceAllString(listing.String(), "$1")
	if *update {
		require.NoError(t, os.WriteFile(root+"/api.txt", []byte(api), 0o644))
	}
	promised, err := os.ReadFile(root + "/api.txt")
	require.NoError(t, err)
	require.Equal(t, strings.Split(string(promised), "\n"), strings.Split(api, "\n"),
		"the public API changed; if that is meant, run `make api`")
	require.NotContains(t, api, "internal/", "the public API names a type that users cannot import")
}

// publicPackages loads the compiler's view of each package that users can import.
func publicPackages(t *testing.T) (packages []*types.Package) {
	t.Helper()
	var public []string
	for _, path := range goList(t, "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...") {
		switch top, _, _ := strings.Cut(strings.TrimPrefix(path, module+"/"), "/"); {
		case top == "test", top == "examples", strings.Contains(path+"/", "/internal/"):
		default:
			public = append(public, path)
		}
	}
	exports := map[string]string{}
	for _, line := range goList(t, append([]string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}, public...)...) {
		path, file, _ := strings.Cut(line, " ")
		exports[path] = file
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for _, path := range public {
		pkg, err := loader.Import(path)
		require.NoError(t, err)
		packages = append(packages, pkg)
	}
	return packages
}

// describe writes a line for object, and for a type one for each field and method.
func describe(w *strings.Builder, object types.Object) {
	qualify := func(pkg *types.Package) string {
		switch {
		case pkg == object.Pkg():
			return ""
		case strings.HasPrefix(pkg.Path(), module+"/internal/"):
			return pkg.Path()
		}
		return pkg.Name()
	}
	line := types.ObjectString(object, qualify)
	switch object := object.(type) {
	case *types.Const:
		line += " = " + object.Val().ExactString()
	case *types.TypeName:
		describeType(w, object, qualify)
		return
	}
	fmt.Fprintln(w, line)
}

func describeType(w *strings.Builder, object *types.TypeName, qualify types.Qualifier) {
	typ := object.Type()
	name := types.TypeString(typ, qualify)
	receiver := typ
	switch underlying := typ.Underlying().(type) {
	case *types.Interface:
		fmt.Fprintf(w, "type %s interface\n", name)
	case *types.Struct:
		fmt.Fprintf(w, "type %s struct\n", name)
		for i := range underlying.NumFields() {
			if field := underlying.Field(i); field.Exported() {
				line := fmt.Sprintf("field %s.%s %s %s", object.Name(), field.Name(), types.TypeString(field.Type(), qualify), underlying.Tag(i))
				fmt.Fprintln(w, strings.TrimSpace(line))
			}
		}
		receiver = types.NewPointer(typ)
	default:
		fmt.Fprintf(w, "type %s %s\n", name, types.TypeString(underlying, qualify))
		receiver = types.NewPointer(typ)
	}
	for method := range types.NewMethodSet(receiver).Methods() {
		if method.Obj().Exported() {
			fmt.Fprintln(w, types.ObjectString(method.Obj(), qualify))
		}
	}
}
