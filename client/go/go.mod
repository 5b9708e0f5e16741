module symd

go 1.19
