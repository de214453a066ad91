"""The experiments of Spieckermann (2015) and of Thon and Jaeger (2013), one module each."""
