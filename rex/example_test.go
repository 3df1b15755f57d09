package rex_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/baleen-xdp/baleen/rex"
)

func ExampleDatabase_Match() {
	db, err := rex.Compile(`/^\xff{4}getstatus/`, `/ssdp:discover/i`)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(db.Match([]byte("\xff\xff\xff\xffgetstatus")), db.Match([]byte("hello")))
	// Output: true false
}

func ExampleDatabase_Matches() {
	db, err := rex.CompileText([]byte(`
# Flag L asks for the start.
101:/foo.*?bar/L
201:/a{3,10}/
`))
	if err != nil {
		log.Fatal(err)
	}
	for match := range db.Matches([]byte("a foo bar, aaaa")) {
		fmt.Printf("%+v\n", match)
	}
	// Output:
	// {ID:101 Start:2 End:9}
	// {ID:201 Start:0 End:14}
	// {ID:201 Start:0 End:15}
}

func ExampleError() {
	_, err := rex.Compile(`/fine/`, `/(a)\1/`)
	if mistake, ok := errors.AsType[*rex.Error](err); ok {
		fmt.Println(mistake.Pattern, mistake.Line, mistake.Column)
	}
	// Output: /(a)\1/ 2 5
}
