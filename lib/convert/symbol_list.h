/* The name by which elf/ includes the symbol list. */
#pragma once

#include "convert/builders/symbol_list.h"
