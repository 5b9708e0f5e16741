module probe

go 1.19

require symd v0.0.0

replace symd => ../../../client/go
