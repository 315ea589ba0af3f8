"""Tables, figures and the HTML page. Everything here is computed from run folders."""
