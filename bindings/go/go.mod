module pb

go 1.21
