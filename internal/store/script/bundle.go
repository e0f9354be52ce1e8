package script

import (
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

//go:embed *.lua
var shared embed.FS

// Files are where a script, and the modules that it requires, are looked for.
// The modules "clock", "int" and "overdraw" are always there.
type Files []fs.FS

// requireLua stands in for Lua's own require, which Redis leaves out. Redis keeps
// nothing from one call to the next, so a module runs in each, when it is first
// required. All are branches of one function: one that is not reached costs nothing.
const requireLua = `local require
local function run_module(name)
%s
end
local loaded = {%s}
function require(name)
  local module = loaded[name]
  if not module then
    module = run_module(name)
    loaded[name] = module
  end
  return module
end
%s`

var required = regexp.MustCompile(`\brequire[ (]'([^']+)'`)

// bundle returns one source of the named script and its modules. The files are
// part of the program, so a missing one is a panic as it starts.
func (f Files) bundle(name string) string {
	main := f.read(name)
	var modules, branches, unloaded []string
	for unread := []string{main}; len(unread) > 0; unread = unread[1:] {
		for _, match := range required.FindAllStringSubmatch(unread[0], -1) {
			module := match[1]
			if slices.Contains(modules, module) {
				continue
			}
			text := f.read(module)
			modules, unread = append(modules, module), append(unread, text)
			branches = append(branches, fmt.Sprintf("if name == %q then\n%s\nend", module, text))
			unloaded = append(unloaded, fmt.Sprintf("[%q] = false", module))
		}
	}
	return fmt.Sprintf(requireLua, strings.Join(branches, "\n"), strings.Join(unloaded, ", "), main)
}

func (f Files) read(name string) string {
	for _, files := range append(Files{shared}, f...) {
		if text, err := fs.ReadFile(files, name+".lua"); err == nil {
			return string(text)
		}
	}
	panic("script: no file is called " + name + ".lua")
}
