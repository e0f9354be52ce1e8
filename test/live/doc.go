// Package live tests live updates with the programs that carry them in
// production: a browser, and a proxy in front of the server.
package live
