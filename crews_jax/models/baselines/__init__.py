"""The methods that the CREWS paper compares itself with, each split into an edge part and a server part."""
