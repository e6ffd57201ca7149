"""The 54 labels of the Hakuna Ma-data competition, in the order of its template."""

SERENGETI_LABELS = tuple(
    """aardvark aardwolf baboon bat batearedfox buffalo bushbuck caracal cattle cheetah civet
    dikdik duiker eland elephant empty gazellegrants gazellethomsons genet giraffe
    guineafowl hare hartebeest hippopotamus honeybadger hyenaspotted hyenastriped impala
    insectspider jackal koribustard leopard lionfemale lionmale mongoose monkeyvervet
    ostrich otherbird porcupine reedbuck reptiles rhinoceros rodents secretarybird serval
    steenbok topi vulture warthog waterbuck wildcat wildebeest zebra zorilla""".split()  # noqa: SIM905
)
