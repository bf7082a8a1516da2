module github.com/atmost/atmost

go 1.26
