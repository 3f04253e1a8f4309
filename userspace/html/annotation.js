function addAnnotation() {}
