function addNuma() {}
