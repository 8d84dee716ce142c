package postern

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
	"testing"
)

// inspectSource visits each node of the product's source, without its tests.
func inspectSource(t *testing.T, visit func(node ast.Node, at token.Position)) {
	files := token.NewFileSet()
	for dir := range productImports(t) {
		paths, _ := filepath.Glob(filepath.Join(dir, "*.go"))
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(files, path, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			for node := range ast.Preorder(file) {
				visit(node, files.Position(node.Pos()))
			}
		}
	}
}

func TestNoActionHidesInACondition(t *testing.T) {
	inspectSource(t, func(node ast.Node, at token.Position) {
		var first ast.Stmt
		switch node := node.(type) {
		case *ast.IfStmt:
			first = node.Init
		case *ast.SwitchStmt:
			first = node.Init
		}
		if first != nil && !declaresOrSetsErr(first) {
			t.Errorf("%s: give the statement before the condition a line of its own", at)
		}
	})
}

func declaresOrSetsErr(statement ast.Stmt) bool {
	assignment, ok := statement.(*ast.AssignStmt)
	return ok && (assignment.Tok == token.DEFINE || types.ExprString(assignment.Lhs[len(assignment.Lhs)-1]) == "err")
}

func TestNoCureFollowsANewline(t *testing.T) {
	inspectSource(t, func(node ast.Node, at token.Position) {
		call, ok := node.(*ast.CallExpr)
		if !ok {
			return
		}
		if name := types.ExprString(call.Fun); name != "errors.New" && name != "fmt.Errorf" {
			return
		}
		for part := range ast.Preorder(call.Args[0]) {
			if _, isCall := part.(*ast.CallExpr); isCall {
				return // the message is made of lines on purpose
			}
			if text, ok := part.(*ast.BasicLit); ok && strings.Contains(text.Value, `\n`) {
				t.Errorf("%s: keep the message to one line, and add the rest with cure.With", at)
			}
		}
	})
}

// The binary starts three times for each run, and one package starts it again.
func TestBinaryHasOneEntryPoint(t *testing.T) {
	inspectSource(t, func(node ast.Node, at token.Position) {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Name.Name == "init" && node.Recv == nil {
				t.Errorf("%s: do this work when it is needed, not in init", at)
			}
		case *ast.BasicLit:
			if strings.Contains(node.Value, "/proc/self/exe") && filepath.Dir(at.Filename) != "internal/sys/reexec" {
				t.Errorf("%s: start the binary again with package reexec", at)
			}
		}
	})
}
