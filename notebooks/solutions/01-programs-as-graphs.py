alive = set().union(*(nx.ancestors(resnet, output) for output in resnet.graph["outputs"]))
dead = {resnet.nodes[node]["op"] for node in gl.schedule(resnet) if node not in alive}
