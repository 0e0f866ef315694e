#include "croupier/croupier.h"

const char* croupier_version() { return CROUPIER_VERSION; }
