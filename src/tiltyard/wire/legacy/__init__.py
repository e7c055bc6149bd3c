"""The protocols of 2017 and 2018."""
