function addWorkingSet() {}
