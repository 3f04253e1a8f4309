#pragma once

// Compilers describe this class only in the unit that has its virtual function.
struct Server {
  virtual void serve();
  long requests = 0;
};
