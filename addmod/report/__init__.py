"""Tables, plots and the HTML report. Nothing here knows a model."""
