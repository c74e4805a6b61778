package sandbox

// pricedRegion is a region that the sandbox has prices for. A usage type begins with its prefix; EC2's in us-east-1 have none.
type pricedRegion struct{ code, location, prefix, ec2Prefix string }

var pricedRegions = []pricedRegion{
	{"us-east-1", "US East (N. Virginia)", "USE1-", ""},
	{"us-west-2", "US West (Oregon)", "USW2-", "USW2-"},
}

// instancePrices are On-Demand prices for Linux, in dollars an hour. data/README.md says where they are from.
var instancePrices = map[string]float64{
	"c5.2xlarge": 0.34, "c5.large": 0.085, "c5n.18xlarge": 3.888, "c5n.9xlarge": 1.944, "c5n.metal": 3.888,
	"c6gn.16xlarge": 2.7648, "c6i.32xlarge": 5.44, "c6in.32xlarge": 7.2576, "c7gn.16xlarge": 3.9936,
	"c8g.2xlarge": 0.31904, "c8gn.48xlarge": 11.376,
	"dl1.24xlarge":  13.10904,
	"g4dn.12xlarge": 3.912, "g4dn.8xlarge": 2.176, "g4dn.xlarge": 0.526,
	"g5.12xlarge": 5.672, "g5.48xlarge": 16.288, "g5.8xlarge": 2.448, "g5.xlarge": 1.006,
	"g6.12xlarge": 4.6016, "g6.48xlarge": 13.3504, "g6.8xlarge": 2.0144, "g6.xlarge": 0.8048,
	"g6e.12xlarge": 10.49264, "g6e.24xlarge": 15.06559, "g6e.48xlarge": 30.13118, "g6e.8xlarge": 4.52856, "g6e.xlarge": 1.861,
	"hpc7g.16xlarge": 1.6832, "hpc7g.4xlarge": 1.6832, "inf2.48xlarge": 12.98127,
	"m5.2xlarge": 0.384, "m5.large": 0.096, "m5.xlarge": 0.192, "m5n.metal": 5.712,
	"m6g.large": 0.077, "m6i.large": 0.096, "m6i.xlarge": 0.192, "m7i.large": 0.1008, "m8i.large": 0.10584,
	"p4d.24xlarge": 21.957642, "p4de.24xlarge": 27.44705, "p5.48xlarge": 55.04, "p5.4xlarge": 6.88,
	"p5en.48xlarge": 63.296, "p6-b200.48xlarge": 113.9328,
	"t3.large": 0.0832, "t3.medium": 0.0416, "t3.micro": 0.0104, "t4g.medium": 0.0336,
	"trn1.2xlarge": 1.34375, "trn1.32xlarge": 21.5, "trn1n.32xlarge": 24.78,
}
