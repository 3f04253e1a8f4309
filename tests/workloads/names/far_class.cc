#include "far_class.h"

void Server::serve() { ++requests; }
