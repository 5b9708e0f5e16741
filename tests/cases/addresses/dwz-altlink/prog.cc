#include "ledger.h"

extern "C" KEEP int shared_by_string(int n)
{
	MARK(1);
	return n + 1;
}

int Ledger::post(int n)
{
	MARK(2);
	return credit += round_up(n);
}

int main(int argc, char **)
{
	Ledger l = {};
	MARK(4);
	return l.post(shared_by_string(argc));
}
