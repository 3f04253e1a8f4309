function addLayouts() {}
